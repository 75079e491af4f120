"""Output that is rich in a notebook and plain text anywhere else."""


def show(text: str, *, markdown: str = "", html: str = "") -> None:
    from IPython import get_ipython
    from IPython.display import display

    if get_ipython() is None:
        print(text)
        return
    forms = {"text/plain": text, "text/markdown": markdown, "text/html": html}
    display({kind: form for kind, form in forms.items() if form}, raw=True)
