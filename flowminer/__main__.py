from flowminer.cli.main import main

main()
