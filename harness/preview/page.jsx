// Draws a dashboard whose targets carry their replies. The sizes are those of Grafana's grid.
import { createTheme, dateTime, getFieldDisplayValues, getDisplayValueAlignmentFactors, getValueFormats } from '@grafana/data';
import { BarGauge, BigValue, GlobalStyles, PanelChrome, Table, ThemeContext, TimeSeries, VizRepeater } from '@grafana/ui';
import 'uplot/dist/uPlot.min.css';
import { flushSync } from 'react-dom';
import { createRoot } from 'react-dom/client';
import { framesOf } from './frames.js';

const CELL = 30, GAP = 8, MARGIN = 16, TOP = 56;

const reduced = ({ panel, frames, theme }) =>
  getFieldDisplayValues({
    data: frames,
    reduceOptions: panel.options.reduceOptions,
    fieldConfig: panel.fieldConfig,
    replaceVariables: (text) => text,
    theme,
  });

function Repeated({ props, gap, draw, ...limits }) {
  return (
    <VizRepeater
      {...limits}
      width={props.width}
      height={props.height}
      source={props.frames}
      renderCounter={0}
      itemSpacing={gap}
      orientation={props.panel.options.orientation}
      getValues={() => reduced(props)}
      getAlignmentFactors={getDisplayValueAlignmentFactors}
      renderValue={({ value, ...place }) => draw(value, place)}
    />
  );
}

const Note = ({ text, height, theme }) => (
  <div style={{ height, display: 'grid', placeItems: 'center', textAlign: 'center', padding: 8, fontSize: 18, color: theme.colors.text.secondary }}>
    {text}
  </div>
);

const KINDS = {
  stat: (props) => {
    const { colorMode, graphMode, textMode, text, justifyMode, wideLayout } = props.panel.options;
    const options = { colorMode, graphMode, textMode, text, justifyMode, disableWideLayout: !wideLayout };
    const draw = (value, place) => <BigValue {...options} {...place} value={value.display} theme={props.theme} />;
    return <Repeated props={props} gap={2} draw={draw} autoGrid />;
  },
  bargauge: (props) => {
    const { displayMode, showUnfilled, valueMode, namePlacement, text, minVizHeight, maxVizHeight } = props.panel.options;
    const options = { displayMode, showUnfilled, valueDisplayMode: valueMode, namePlacement, text };
    const draw = (value, place) => (
      <BarGauge {...options} {...place} value={value.display} field={value.field} theme={props.theme} itemSpacing={10}
        display={value.view?.getFieldDisplayProcessor(value.colIndex)} />
    );
    return <Repeated props={props} gap={10} draw={draw} minVizHeight={minVizHeight} maxVizHeight={maxVizHeight} />;
  },
  timeseries: ({ panel, frames, range, width, height }) => (
    <TimeSeries frames={frames} timeRange={range} timeZone="utc" width={width} height={height} legend={panel.options.legend} />
  ),
  table: ({ panel, frames, width, height }) => (
    <Table data={frames[0]} width={width} height={height} initialSortBy={panel.options.sortBy} cellHeight={panel.options.cellHeight} />
  ),
};

function Content(props) {
  const { panel, frames } = props;
  if (!KINDS[panel.type]) return <Note {...props} text={`A ${panel.type}, which only a Grafana server can draw`} />;
  if (!frames.length && !['stat', 'bargauge'].includes(panel.type)) return <Note {...props} text={panel.fieldConfig.defaults.noValue} />;
  return KINDS[panel.type](props);
}

function Placed({ panel, column, ...props }) {
  const { x, y, w, h } = panel.gridPos;
  const box = { width: w * (column + GAP) - GAP, height: h * (CELL + GAP) - GAP };
  const style = { position: 'absolute', left: MARGIN + x * (column + GAP), top: TOP + y * (CELL + GAP), ...box };
  if (panel.type === 'row') return <h5 style={{ ...style, paddingTop: 4 }}>{panel.title}</h5>;
  return (
    <div style={style}>
      <PanelChrome title={panel.title} {...box} padding={['stat', 'table'].includes(panel.type) ? 'none' : 'md'}>
        {(width, height) => <Content {...props} panel={panel} width={width} height={height} />}
      </PanelChrome>
    </div>
  );
}

const root = createRoot(document.querySelector('main'));
let drawn = 0;

window.knownUnits = () => getValueFormats().flatMap((kind) => kind.submenu.map((unit) => unit.value));

window.draw = async ({ heading, panels, from, to, mode }) => {
  const theme = createTheme({ colors: { mode } });
  const frames = await Promise.all(panels.map((panel) => (panel.targets ? framesOf(panel, theme) : [])));
  const column = (innerWidth - 2 * MARGIN + GAP) / 24 - GAP;
  const range = { from: dateTime(from), to: dateTime(to), raw: {} };
  const height = TOP + Math.max(...panels.map(({ gridPos }) => gridPos.y + gridPos.h)) * (CELL + GAP);
  flushSync(() =>
    root.render(
      <ThemeContext.Provider key={drawn++} value={theme}>
        <GlobalStyles />
        <div style={{ position: 'relative', height, padding: MARGIN, background: theme.colors.background.canvas }}>
          {heading}
          {panels.map((panel, index) => (
            <Placed key={panel.id} panel={panel} frames={frames[index]} column={column} range={range} theme={theme} />
          ))}
        </div>
      </ThemeContext.Provider>
    )
  );
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  return height;
};
