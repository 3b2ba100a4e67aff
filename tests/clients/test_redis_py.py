"""redis-py against a server that swaps every value, in RESP2 and RESP3."""

import os
import time

import pytest
import redis


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request):
    port = int(os.environ["PAGEDIS_PORT"])
    with redis.Redis(
        "127.0.0.1", port, protocol=request.param, decode_responses=True, socket_timeout=20
    ) as connection:
        connection.flushall()
        connection.function_flush()
        yield connection


def await_swap(client):
    """Returns once every value has left RAM."""
    deadline = time.monotonic() + 20
    while client.info()["vm_stats_swapped_objects"] < client.dbsize():
        assert time.monotonic() < deadline, "values never swapped out"
        time.sleep(0.005)


def test_every_type_comes_back_from_swap(client):
    client.set("string", "v", ex=100)
    client.rpush("list", "a", "b")
    client.hset("hash", mapping={"f": "1"})
    client.sadd("set", "m")
    client.zadd("ranks", {"m": 1.5})
    entry = client.xadd("stream", {"f": "v"})
    await_swap(client)
    assert client.get("string") == "v"
    assert client.lrange("list", 0, -1) == ["a", "b"]
    assert client.hgetall("hash") == {"f": "1"}
    assert client.smembers("set") == {"m"}
    assert client.zscore("ranks", "m") == 1.5
    assert client.xrange("stream") == [(entry, {"f": "v"})]
    assert len(set(client.scan_iter(count=2))) == 6


def test_a_watched_transaction_fails_only_after_a_change(client):
    client.set("n", 1)
    with client.pipeline() as pipeline:
        pipeline.watch("n")
        await_swap(client)
        pipeline.multi()
        assert pipeline.incr("n").execute() == [2]
        pipeline.watch("n")
        client.incr("n")
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            pipeline.incr("n").execute()


def test_a_lock_has_one_holder(client):
    holder, rival = (client.lock("lock", timeout=60, blocking=False) for _ in range(2))
    assert holder.acquire()
    await_swap(client)
    assert not rival.acquire()
    assert holder.extend(60)
    assert client.ttl("lock") > 60
    holder.release()
    assert rival.acquire()


def test_a_script_is_sent_again_after_a_flush(client):
    script = client.register_script("return redis.call('INCRBY', KEYS[1], cjson.decode(ARGV[1]).n)")
    assert script(["n"], ['{"n": 2}']) == 2
    client.script_flush()
    await_swap(client)
    assert script(["n"], ['{"n": 3}']) == 5


def test_a_function_reports_the_error_of_its_command(client):
    client.function_load(
        "#!lua name=lib\n"
        "redis.register_function('pop', function(keys) return redis.call('LPOP', keys[1]) end)"
    )
    client.set("string", "v")
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        client.fcall("pop", 1, "string")
