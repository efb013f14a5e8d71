"""`python -m stylobate.admin` is the `stylobate` command."""

from stylobate.admin.main import main

if __name__ == "__main__":
    main()
