def pytest_addoption(parser):
    parser.addoption("--large-jobs", type=int, default=48, help="how many jobs of 4 MiB to drain")
