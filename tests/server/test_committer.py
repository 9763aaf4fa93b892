import asyncio
import json

from streameval.server.committer import Committer, Posted
from tests.monitor.rig import Rig


def test_lone_events_that_share_a_commit_each_get_the_answer_they_would_alone():
    kinds = [
        b'{"score": 0.9, "label": 1, "channel": "web"}',
        b'{"id": 1, "score": 0.2, "model": "other"}',
        b'{"score": NaN}',
        b'{"score": 0.5',
        b'{"id": 1, "label": 0, "model": "other"}',
    ]
    posts = [Posted(body, f"m{n % 2}", False, None) for n, body in enumerate(kinds * 130)]

    async def answers(rig, together):
        committer = Committer(rig.engine)
        if together:
            return await asyncio.gather(*map(committer.commit, posts))
        return [await committer.commit(each) for each in posts]

    rigs = [Rig(defaults={"segments": ["channel"]}) for _ in range(2)]
    shared, alone = (
        asyncio.run(answers(rig, bool(n))) for n, rig in zip((1, 0), rigs, strict=True)
    )
    assert shared == alone
    assert [(each.accepted, each.duplicates, each.rejected) for each in shared[5:10]] == [
        (1, 0, 0),
        (0, 1, 0),
        (0, 0, 1),
        (0, 0, 1),
        (0, 1, 0),
    ]
    assert {error.line for each in shared for error in each.errors} == {1}
    first, second = (json.loads(rig.engine.report().to_json()) for rig in rigs)
    assert first == second
