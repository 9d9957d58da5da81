"""Lloyd's algorithm and k-means++."""
