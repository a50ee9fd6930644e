from recolab.cli import main

main()
