"""How the other packages' functions are compiled, and the compiled code kept on disk."""
