"""Prints the headers and bodies of kserve's or mlserver's answers for two rows. Bytes are hex."""

import json
import sys

import numpy as np

CHANCES = np.array([[0.3, 0.7], [0.9, 0.1]], np.float32)


def kserve():
    from kserve import InferInput, InferRequest
    from kserve.utils.utils import get_predict_response

    yield {}, get_predict_response({"instances": [[1], [2]]}, CHANCES, "fraud")
    inputs = [InferInput("x", [2], "FP32", [1.0, 2.0])]
    request = InferRequest("fraud", inputs, request_id="q")
    yield {}, get_predict_response(request, CHANCES, "fraud").to_rest()[0]
    request = InferRequest("fraud", inputs, request_id="q", parameters={"binary_data_output": True})
    yield {}, get_predict_response(request, CHANCES, "fraud").to_rest()[0].hex()


def mlserver():
    from mlserver.cloudevents import CloudEventsMiddleware
    from mlserver.codecs import NumpyCodec
    from mlserver.settings import ModelSettings, Settings
    from mlserver.types import InferenceResponse

    outputs = {"predict": CHANCES.argmax(axis=1), "predict_proba": CHANCES}
    encoded = [NumpyCodec.encode_output(*each) for each in outputs.items()]
    settings = ModelSettings(name="fraud", implementation="mlserver.MLModel")
    for own in (encoded, encoded[1:]):
        answer = InferenceResponse(model_name="fraud", id="q", outputs=own)
        answer = CloudEventsMiddleware(Settings()).response_middleware(answer, settings)
        yield answer.parameters.headers, json.loads(answer.model_dump_json(exclude_unset=True))


if __name__ == "__main__":
    for each in {"kserve": kserve, "mlserver": mlserver}[sys.argv[1]]():
        print(json.dumps(each))
