"""Convert a Hugging Face Llama to Orbax: `python conversion/hf_to_orbax.py SOURCE DESTINATION`."""

import sys

from mutjax.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["convert", "--to", "orbax"]
    main()
