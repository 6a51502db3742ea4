// Turns Prometheus's replies into a panel's frames, with Grafana's own code at each step.
import {
  FieldConfigOptionsRegistry,
  applyFieldOverrides,
  createDataFrame,
  identityOverrideProcessor,
  renderLegendFormat,
  standardTransformers,
  standardTransformersRegistry,
  transformDataFrame,
} from '@grafana/data';
import { lastValueFrom } from 'rxjs';
// The package's index does not bundle.
import { transformV2 } from './node_modules/@grafana/prometheus/dist/esm/result_transformer.mjs';

const STANDARD = ['unit', 'min', 'max', 'decimals', 'thresholds', 'mappings', 'color', 'noValue', 'links', 'displayName'];
const CUSTOM = [
  'drawStyle', 'lineWidth', 'lineStyle', 'fillOpacity', 'showPoints', 'stacking', 'axisSoftMax',
  'width', 'minWidth', 'align', 'cellOptions', 'hidden',
];

const byId = new Map(Object.values(standardTransformers).map((each) => [each.id, each]));
standardTransformersRegistry.setInit(() =>
  [...byId].map(([id, each]) => ({ id, name: id, transformation: async () => each }))
);

const property = (path, isCustom) => ({
  id: isCustom ? `custom.${path}` : path,
  name: path,
  path,
  isCustom,
  process: identityOverrideProcessor,
  shouldApply: (field) => field.type !== 'time',
});
const properties = new FieldConfigOptionsRegistry(() => [
  ...STANDARD.map((path) => property(path, false)),
  ...CUSTOM.map((path) => property(path, true)),
]);

function framesOfReply(target, { result, step }) {
  // Grafana's server answers an empty result with one frame that has no fields.
  if (!result.length) return [createDataFrame({ refId: target.refId, fields: [] })];
  return result.map(({ metric, value, values = [value] }) =>
    createDataFrame({
      refId: target.refId,
      meta: { type: 'timeseries-multi', custom: { resultType: value ? 'vector' : 'matrix' } },
      fields: [
        { name: 'Time', type: 'time', values: values.map(([at]) => at * 1000), config: { interval: step * 1000 } },
        {
          name: 'Value',
          type: 'number',
          values: values.map(([, each]) => Number(each)),
          labels: metric,
          config: { displayNameFromDS: renderLegendFormat(target.legendFormat, metric) },
        },
      ],
    })
  );
}

export async function framesOf(panel, theme) {
  const { targets, transformations = [], fieldConfig } = panel;
  for (const { id } of transformations) {
    if (!byId.has(id)) throw new Error(`Grafana has no transformation ${id}`);
  }
  // JSON has no -Infinity, so Grafana puts it into the first threshold as it loads a panel.
  const overridden = fieldConfig.overrides.flatMap((each) => each.properties).map(({ value }) => value);
  for (const each of [fieldConfig.defaults.thresholds, ...overridden]) {
    if (each?.steps) each.steps[0].value = -Infinity;
  }
  const replied = targets.flatMap((target) => framesOfReply(target, target.reply));
  const { data } = transformV2({ data: replied }, { targets }, {});
  const transformed = await lastValueFrom(transformDataFrame(transformations, data));
  const defaults = { ...fieldConfig.defaults, custom: { drawStyle: 'line', ...fieldConfig.defaults.custom } };
  return applyFieldOverrides({
    data: transformed.filter((frame) => frame.length),
    fieldConfig: { ...fieldConfig, defaults },
    fieldConfigRegistry: properties,
    replaceVariables: (text) => text,
    theme,
    timeZone: 'utc',
  });
}
