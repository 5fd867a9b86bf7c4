"""The one reader of pictures, animations and movies, as a viewer shows them. Imports no JAX."""
