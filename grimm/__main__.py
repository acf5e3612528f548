import sys

try:
    from grimm.cli import main
except ModuleNotFoundError as missing:  # in a checkout, any `python` finds this package
    sys.exit(f"error: {sys.executable} lacks {missing.name}; activate GRIMM's environment first")

if __name__ == "__main__":
    main()
