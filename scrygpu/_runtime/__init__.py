"""Devices, their memory and the programs that run on them. The only importer of wgpu."""
