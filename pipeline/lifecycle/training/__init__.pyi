from .examples import (
    Accounts as Accounts,
    ArrivalExamples as ArrivalExamples,
    Examples as Examples,
    belong_to as belong_to,
    cuts as cuts,
    fitted_windows as fitted_windows,
    in_parts as in_parts,
    prepare as prepare,
    replay_snapshots as replay_snapshots,
)
from .fitting import ArrivalRows as ArrivalRows, ModelFitting as ModelFitting
from .label_delay import (
    measures_delay as measures_delay,
    with_measured_delay as with_measured_delay,
)
from .pyg_snapshots import link_examples as link_examples, snapshots as snapshots
from .rule_test import RuleTest as RuleTest, Tally as Tally, run_rule_test as run_rule_test
from .second_stage import (
    LookReplay as LookReplay,
    SecondStageTraining as SecondStageTraining,
)
from .sources import (
    ArchiveTrainingSource as ArchiveTrainingSource,
    RecordedTrainingSource as RecordedTrainingSource,
    TrainingSource as TrainingSource,
    ground_truth as ground_truth,
    with_delay_of as with_delay_of,
)
from .training import (
    fit_model as fit_model,
    job_for as job_for,
    model_of as model_of,
    parameters as parameters,
    train as train,
    validation_figures as validation_figures,
)
