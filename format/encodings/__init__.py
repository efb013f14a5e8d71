"""Page codecs. Floats, strings and validity all end in the one integer pipeline."""
