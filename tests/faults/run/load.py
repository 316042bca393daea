"""The mixed load. A spec is a job's options, plus the script that its handler follows."""

QUEUE = "faults"
SEATS = 2  # For the name `seated`.
RATE = 12  # A second, for the name `rated`.
TICK = 1.0
SMALLEST_BATCH = 40
FLOOD = 250
SCRIPT = ("sleep", "fails", "lingers", "kills", "overstays")
ALWAYS = 1000
KILLED_BY_A_JOB = 77  # The worker's exit code.

_PRIORITIES = ("low", "normal", "medium")
_FLOOD_PRIORITY = 35


def batch(random, producer, number, size, now, killers=0):
    """Specs by label, in the order of adding. Most of a large batch is plain, which keeps the run cheap."""
    specs = {}

    def add(**spec):
        specs[label := f"{producer}.{number}.{len(specs)}"] = spec
        return label

    def unreliable():
        return {"sleep": 0.01, "fails": int(random.random() < 0.15)}

    for _ in range(3):
        add(sleep=random.uniform(0.5, 2), lingers=True, priority="highest")
        add(name="seated", priority="high", **unreliable())
        add(name="rated", priority="high")
    for _ in range(max(6, size // 100)):
        # A group belongs to one producer, so that its order of adding is known.
        add(group=f"{producer}.{random.randrange(max(3, size // 100))}", **unreliable())
    for _ in range(max(1, size // 500)):
        first = add(**unreliable())
        second = add(fails=ALWAYS, retry_max=1) if random.random() < 0.2 else add(depends_on=[first])
        add(depends_on=[add(depends_on=[first, second])])
    for _ in range(2):
        add(unique=f"u{random.randrange(4)}", **unreliable())
        add(single_instance=f"s{random.randrange(3)}", **unreliable())
    add(debounce=f"d{random.randrange(3)}", delay=0.2, debounce_max=2, **unreliable())
    add(run_at=round(now + random.uniform(0, 3), 3))
    add(name="threaded", sleep=0.01)
    for _ in range(max(2, size // 100)):
        add(fails=random.choice((1, 1, 2)))
    for _ in range(killers):
        add(kills=True, sleep=0.05, retry_max=1, priority="high")
    if number % 4 == 1:
        # Their first attempts time out and leave a thread behind, with another job waiting for the same lock.
        for lock in ({"group": f"{producer}.o{number}"}, {"single_instance": f"o{random.randrange(3)}"}):
            add(overstays=1.5, timeout=0.3, **lock)
            add(**lock)
        add(overstays=3, timeout=0.3, retry_max=0, unique=f"o{random.randrange(2)}", priority="high")
    if number % 8 == 1:
        add(name="threaded", sleep=0, overstays=7, timeout=0.3, group=f"{producer}.t{number}")
        add(group=f"{producer}.t{number}")
    if number % 3 == 0:
        # Enough in a row to be leased in ranges. Some take long enough for their lease to be written down.
        naps = random.choice(([0], [0, 0.02, 0.05], [0, 0.05, 0.6]))
        for _ in range(max(FLOOD, size - len(specs))):
            add(priority=_FLOOD_PRIORITY, **({"sleep": nap} if (nap := random.choice(naps)) else {}))
    while len(specs) < size:
        add(priority=random.choice(_PRIORITIES))
    return specs
