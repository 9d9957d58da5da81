"""t-SNE: affinities from exact neighbours, and gradient descent on either device."""
