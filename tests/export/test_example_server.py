import http.client
import json
import urllib.error
import urllib.parse

import pytest

import albert_tf
from benchmarks.server import example_server, post, replies_under_load
from tests import toy


def test_the_example_server_answers_many_clients_at_once_and_refuses_bad_requests(exported):
    path, texts = exported("classify", "tflite", "int8"), toy.raw_sentences()
    predictor = albert_tf.load(path)
    expected = list(predictor.predict_many(texts))
    with example_server(path) as address:
        assert post(address, texts) == expected
        assert post(address, [texts[:2]]) == [predictor.predict(*texts[:2])]
        right = replies_under_load(address, texts, expected, seconds=1)
        assert right and all(right)
        wrong = [[3], [float("nan")], ["a " * 5000] * 257, [["\ud83d"]]]
        for instances, status in [*((each, 422) for each in wrong), (["a" * 1_000_001], 400)]:
            with pytest.raises(urllib.error.HTTPError) as refusal:
                post(address, instances)
            assert refusal.value.code == status and len(refusal.value.read()) < 2000
        client = http.client.HTTPConnection(urllib.parse.urlsplit(address).netloc, timeout=60)

        def reply(method, path, **body):
            client.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
            response = client.getresponse()
            return response.status, json.load(response)

        limited = reply("POST", "/predict", instances=texts[:1], top=1, min_score=1)[1]["predictions"][0]
        assert limited["label"] is None and len(limited["scores"]) == 1
        assert reply("POST", "/predict", instances=texts[:1], topk=1)[0] == 422
        assert reply("GET", "/health") == (200, {"task": "classify", "min_score": predictor.min_score})
        client.request("POST", "/predict", headers={"Content-Length": "90000000"})  # refused before it is sent
        assert client.getresponse().status == 413
