"""The kinds of panel that the dashboards are made of."""

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
RATIO = "percentunit"
_UNMEASURED = models.SpecialValueMap(
    options=models.DashboardSpecialValueMapOptions(
        match=models.SpecialValueMatch.NULL_AND_NAN,
        result=models.ValueMappingResult(text="not measured", color="text"),
    )
)


def _query(expression, legend="", number=0):
    return prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(chr(65 + number))


def _framed(panel, title, about, width, height):
    return panel.title(title).description(about).datasource(SOURCE).span(width).height(height)


def _colours(colour, red_from=None):
    steps = [models.Threshold(color=colour)]
    steps += [models.Threshold(value=red_from, color="red")] if red_from else []
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)


def _latest():
    # The usual "lastNotNull" would pass over a NaN, which is our "not measured".
    return common.ReduceDataOptions().calcs(["last"])


def figure(title, about, expression, unit="none", red_from=None, words=(), label=None, width=3):
    """With `words`, 0 and 1 show as those. With `label`, that label's value shows."""
    named = {str(value): models.ValueMappingResult(text=word) for value, word in enumerate(words)}
    return (
        _framed(stat.Panel(), title, about, width, 4)
        .with_target(_query(expression, f"{{{{{label}}}}}" if label else title).instant())
        .unit(unit)
        .reduce_options(_latest())
        .graph_mode(options.BigValueGraphMode.NONE)
        .text_mode(options.BigValueTextMode.NAME if label else options.BigValueTextMode.VALUE)
        .thresholds(_colours("green" if red_from else "text", red_from))
        # Without the last, a missing figure would show in green.
        .mappings([models.ValueMap(options=named)] * bool(words) + [_UNMEASURED])
    )


def curves(title, about, by_legend, unit="none", width=12, in_steps=False):
    panel = _framed(timeseries.Panel(), title, about, width, 8).unit(unit).axis_soft_min(0)
    for number, (legend, expression) in enumerate(by_legend.items()):
        panel.with_target(_query(expression, legend, number).range())
    if in_steps:
        panel.line_interpolation(options.LineInterpolation.STEP_AFTER)
    legend = common.VizLegendOptions().show_legend(True)
    legend.display_mode(options.LegendDisplayMode.LIST).placement(options.LegendPlacement.BOTTOM)
    return panel.line_width(2).legend(legend)


def bars(title, about, expression, legend, unit=RATIO):
    panel = (
        _framed(bargauge.Panel(), title, about, 8, 9)
        .with_target(_query(expression, legend).instant())
        .unit(unit)
        .reduce_options(_latest())
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .thresholds(_colours("blue"))
        # Or a lone bar would have no name.
        .display_name("${__field.labels." + legend.strip("{}") + "}")
        .no_value("not measured")
        .min(0)
    )
    return panel.max(1) if unit == RATIO else panel


def rows(title, about, expression, value=None, unit="none", width=12):
    """A row for each series. `value` names the column of its value, which is otherwise hidden."""
    columns = {"excludeByName": {"Time": True, "Value": not value}}
    columns["renameByName"] = {"Value": value} if value else {}
    return (
        _framed(table.Panel(), title, about, width, 7)
        .with_target(_query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=columns))
        .unit(unit)
        .no_value("none")
    )


def board(name, title, variable, choices_from, several, panels):
    """Text among the panels is the title of a row."""
    choice = (
        dashboard.QueryVariable(variable)
        .label(variable.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({choices_from}, instance)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(several)
        .include_all(several)
    )
    if several:
        choice.all_value(".*").current(models.VariableOption(text="All", value="$__all"))
    # A process with one model gives most series no such label, and ".*" matches those too.
    model = (
        dashboard.QueryVariable("model")
        .label("Model")
        .datasource(SOURCE)
        .query(f'label_values(onceseen_model_version{{instance=~"${variable}"}}, model)')
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .include_all(True)
        .all_value(".*")
        .current(models.VariableOption(text="All", value="$__all"))
    )
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    links = dashboard.DashboardLink("Onceseen").type(models.DashboardLinkType.DASHBOARDS)
    made = (
        dashboard.Dashboard(f"Onceseen: {title}")
        .uid(f"onceseen-{name}")
        .tags(["onceseen"])
        .link(links.tags(["onceseen"]).keep_time(True))
        .refresh("30s")
        .time("now-24h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(source)
        .with_variable(choice)
        .with_variable(model)
    )
    for number, panel in enumerate(panels, 1):
        if isinstance(panel, str):
            made.with_row(dashboard.Row(panel).id(number))
        else:
            made.with_panel(panel.id(number))
    return made.build()
