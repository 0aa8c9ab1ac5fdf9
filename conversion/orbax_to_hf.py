"""Convert a run or Orbax folder to Hugging Face: `python conversion/orbax_to_hf.py SOURCE DESTINATION`."""

import sys

from mutjax.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["convert", "--to", "hf"]
    main()
