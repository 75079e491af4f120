"""Pictures of the autograd graph. Data flows one way: graph, snapshot, DOT source, image."""
