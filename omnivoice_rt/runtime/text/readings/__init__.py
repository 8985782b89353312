"""Written forms, each described once, and the files that say how each language reads them."""
