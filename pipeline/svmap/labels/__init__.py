"""Read labels from masks and vector files, and sample the pixels under them."""
