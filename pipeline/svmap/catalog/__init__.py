"""Turn a description of a scene, such as a product's path or a glob, into a source of pixels."""
