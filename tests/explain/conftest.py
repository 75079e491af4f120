import pytest
import torch


@pytest.fixture(autouse=True)
def torch_defaults():
    """Some faulty programs leave gradients off, and the tiny ones gain nothing from threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.enable_grad():
        yield
    torch.set_num_threads(threads)
