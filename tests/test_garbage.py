import gc

from shardmill.garbage_collection import collecting_rarely


def test_the_threshold_comes_back_even_if_two_builds_overlap():
    before, first, second = gc.get_threshold(), collecting_rarely(), collecting_rarely()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold()[0] > before[0]
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == before
