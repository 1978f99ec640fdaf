from .conditions import Condition as Condition, compile_condition as compile_condition
from .members import DatedEntry as DatedEntry, Lists as Lists
from .names import (
    Name as Name,
    Names as Names,
    Values as Values,
    field_values as field_values,
    field_values_of as field_values_of,
    id_form as id_form,
    names_of as names_of,
)
from .terms import ConditionError as ConditionError
