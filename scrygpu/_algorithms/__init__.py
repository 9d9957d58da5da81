"""The methods, by family. Arrays and a device go in, and a result comes out."""
