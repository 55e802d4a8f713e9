from perf_history.cli.main import main

main()
