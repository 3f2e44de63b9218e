from previewer.cli import main

main()
