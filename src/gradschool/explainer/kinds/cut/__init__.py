"""`graph-cut`: the loss depends on a leaf, but its gradient never gets there.

Every `detach`, `no_grad` and `.item()` is a cut, and nearly all are meant. One is reported only
with evidence that the program wanted the gradient: torch raised, an update found no gradient from
start to finish, or a term was added to the loss that can change no gradient at all.
"""
