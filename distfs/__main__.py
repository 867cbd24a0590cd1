"""The entry point of `python -m distfs`."""

from distfs.cli.main import main

if __name__ == "__main__":
    main()
