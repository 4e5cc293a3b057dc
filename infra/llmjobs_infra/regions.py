"""Where Lambda lacks a feature. The template decides as it deploys, since a synth need not know its region."""

from aws_cdk import Aws, CfnCondition, Fn
from constructs import Construct

_WITHOUT_LOOP_DETECTION = ("mx-central-1", "ap-southeast-6")


class Regions(Construct):
    def __init__(self, scope: Construct, name: str) -> None:
        super().__init__(scope, name)
        lacking = Fn.condition_or(*(Fn.condition_equals(Aws.REGION, region) for region in _WITHOUT_LOOP_DETECTION))
        self.commercial = CfnCondition(self, "Commercial", expression=Fn.condition_equals(Aws.PARTITION, "aws"))
        self.detects_loops = CfnCondition(
            self,
            "DetectsLoops",
            expression=Fn.condition_and(Fn.condition_equals(Aws.PARTITION, "aws"), Fn.condition_not(lacking)),
        )
