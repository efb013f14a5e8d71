"""Lists, structs and maps as leaf columns with repetition and definition levels."""
