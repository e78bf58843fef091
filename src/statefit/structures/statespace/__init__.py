"""The free state-space form: any A, B, C, D and K of some order, behind whole samples of dead time."""
