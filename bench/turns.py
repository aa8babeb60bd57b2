"""Timing sides in turn, so that the machine's moods fall on all of them alike."""

import random
import statistics

from disk import clear_output

MIN_TURNS, MAX_TURNS = 3, 31
SECONDS_PER_SIDE = 0.5  # a side rests once it has had this long, and MIN_TURNS
SHORT_TURNS, SHORT_SECONDS = 5, 2  # a side whose runs are this short has more turns at least
BURST, BURST_SECONDS = 25, 0.01  # a brief run is repeated, or it would time the change of turn
LONG, UNTYPICAL = 0.35, 1.5  # a first run counts if this long, and under this many times the next
SLOW, HOPELESS = 1, 2  # a peer this slow, and this many times slower than another, stops early


class Player:
    """A side, and its times so far."""

    def __init__(self, side, before_run):
        self.side, self.before_run = side, before_run
        self.first, self.turns, self.spent = None, [], 0

    def run(self, action):
        clear_output()
        self.before_run(self.turns[-1] if self.turns else self.first or 0)
        return action()

    def start(self):
        self.first = self.run(self.side.time_first)

    def take_turn(self):
        least = SHORT_TURNS if min(self.turns, default=0) < SHORT_SECONDS else MIN_TURNS
        if len(self.turns) >= least and self.spent >= SECONDS_PER_SIDE:
            return
        runs = []
        while len(runs) < BURST and sum(runs) < BURST_SECONDS:
            runs.append(self.run(self.side.time))
        self.turns.append(statistics.median(runs))
        self.spent += sum(runs)

    def count_first_if_typical(self):
        if LONG < self.first < UNTYPICAL * self.turns[0]:
            self.turns.append(self.first)


def without_hopeless(peers):
    limit = max(SLOW, HOPELESS * min((peer.turns[0] for peer in peers.values()), default=0))
    return {name: peer for name, peer in peers.items() if peer.turns[0] <= limit}


def medians(groups, before_run, after_first=lambda _group, _side: None):
    """Turns {group: {name: side}} into {group: {name: median seconds}}.

    Each round has a new order, so that no side always follows the same one. Of the group "peers",
    only the fastest matters. `before_run` is told how long the side's last turn took.
    """
    teams = {
        group: {name: Player(side, before_run) for name, side in sides.items()}
        for group, sides in groups.items()
    }
    everyone = [(group, player) for group, team in teams.items() for player in team.values()]
    orders = random.Random(0)

    def play_round():
        players = [player for team in teams.values() for player in team.values()]
        for player in orders.sample(players, len(players)):
            player.take_turn()

    try:
        for group, player in everyone:
            player.start()
            after_first(group, player.side)
        play_round()
        if "peers" in teams:
            teams["peers"] = without_hopeless(teams["peers"])
        for _, player in everyone:
            player.count_first_if_typical()
        for _ in range(MAX_TURNS - 1):
            play_round()
    finally:
        for _, player in everyone:
            player.side.close()
    return {
        group: {name: statistics.median(player.turns) for name, player in team.items()}
        for group, team in teams.items()
    }
