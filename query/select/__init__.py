"""The SELECT path: analyse the text, bind its tables, run it."""
