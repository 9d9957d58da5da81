"""``python -m scrygpu.accel``."""

from scrygpu.accel._launch import main

if __name__ == "__main__":
    main()
