"""The method `hybrid`: a nonlocal prior combined with two networks."""
