"""`causal_dot`: a buffer in which each element is a weighted sum of those before it.

    y[0] = x
    y[i] = sum(w[i, j] * y[j] for j < i)

y[j] reaches the loss directly and through every later element, so its total gradient g obeys the
same recurrence, transposed and run from the end:

    g[j]         = grad[j] + sum(w[i, j] * g[i] for i > j)
    grad_x       = g[0]
    grad_w[i, j] = g[i] * y[j] for j < i, and 0 elsewhere
"""
