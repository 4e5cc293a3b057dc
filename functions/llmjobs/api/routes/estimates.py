"""/v1/estimates"""

from llmjobs.api.router import ApiCall, Router
from llmjobs.batches.actions import input_file
from llmjobs.errors import InvalidField
from llmjobs.estimates.schemas import Estimate, EstimateRequest
from llmjobs.providers.registry import Providers
from llmjobs.tenants.store import settings_of

router = Router()


@router.post("/v1/estimates")
def create_estimate(call: ApiCall, body: EstimateRequest) -> Estimate:
    """What a batch or a run would cost at each priority, and what was assumed. No provider is called."""
    # Kept out of the cold starts of the routes that are imported with this one.
    from llmjobs.estimates.pricing import estimate
    from llmjobs.estimates.reading import measure_file
    from llmjobs.estimates.runs import estimate_run

    service, tenant = call.service, settings_of(call.service, call.caller.tenant)
    if body.run and not body.input_file_id:
        return estimate_run(service, tenant, body.run, body.output_tokens, by_admin=call.caller.is_admin)
    if body.run or not body.input_file_id:
        raise InvalidField("input_file_id", "cannot be given beside run" if body.run else "is required, unless run is")
    file = input_file(service.table, tenant.id, body.input_file_id)
    found = measure_file(service, file, body.endpoint)
    return estimate(service.shared(Providers), tenant, found, file.bytes, body.output_tokens)
