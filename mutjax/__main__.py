from mutjax.cli import main

main()
