// Answers scenes.py, a line of JSON at a time. Scenes's own code fills and formats the variables.
const Module = require('node:module');
const { createInterface } = require('node:readline');

// What draws, or talks to a Grafana server, is left out.
const ABSENT = /^(@grafana\/(ui|runtime|e2e-selectors)|@(emotion|floating-ui|tanstack)\/.*|react-.*)$/;
const anything = new Proxy(function () {}, {
  get: (target, key) => (key === Symbol.toPrimitive ? () => '' : key === 'prototype' ? target[key] : anything),
  apply: () => anything,
});
const SOURCES = [{ name: 'Archive', uid: 'archive' }, { name: 'Prometheus', uid: 'prometheus' }];
let found = [];
const STAND_INS = {
  '@grafana/i18n': { t: (_, text) => text, LANGUAGES: [] },
  '@grafana/plugin-compat/datasources': {
    getDataSourceInstance: async () => ({ metricFindQuery: async () => found.map((text) => ({ text })) }),
    getDataSourceInstanceList: async () => SOURCES,
    getDefaultDataSourceInstanceListItem: async () => SOURCES[1],
  },
};
const load = Module._load;
Module._load = (name, ...rest) => STAND_INS[name] ?? (ABSENT.test(name) ? anything : load(name, ...rest));

const { FieldType, createDataFrame, createTheme, getDisplayProcessor } = require('@grafana/data');
const { lastValueFrom } = require('rxjs');
Object.assign(globalThis, { window: anything, document: anything, IntersectionObserver: anything, navigator: { languages: ['en'] } });
const scenes = require('@grafana/scenes');

// As Grafana does when it opens a dashboard's JSON. That code is in no package.
function variableOf({ current = {}, ...json }) {
  const state = { name: json.name, skipUrlSync: json.skipUrlSync, value: current.value ?? '' };
  if (json.type === 'textbox') return new scenes.TextBoxVariable(state);
  state.text = current.text ?? '';
  if (json.type === 'datasource') {
    const defaultOptionEnabled = current.value === 'default' && current.text === 'default';
    return new scenes.DataSourceVariable({ ...state, pluginId: json.query, defaultOptionEnabled });
  }
  const { query, regex, sort, includeAll, allValue } = json;
  return new scenes.QueryVariable({ ...state, query, regex, sort, includeAll, allValue, defaultToAll: includeAll, isMulti: json.multi });
}

const opened = new Map();
const OPERATIONS = {
  open(id, { variables, start, end }) {
    const [from, to] = [start, end].map((at) => new Date(at).toISOString());
    opened.set(id, new scenes.EmbeddedScene({
      $timeRange: new scenes.SceneTimeRange({ from, to, timeZone: 'utc' }),
      $variables: new scenes.SceneVariableSet({ variables: variables.map(variableOf) }),
      body: new scenes.SceneCanvasText({ text: '' }),
    }));
  },
  async settle(id, { name, chosen, ...reply }) {
    const variable = scenes.sceneGraph.lookupVariable(name, opened.get(id));
    if (chosen !== null) variable.urlSync.updateFromUrl({ [`var-${name}`]: chosen });
    found = reply.found;
    if (variable.validateAndUpdate) await lastValueFrom(variable.validateAndUpdate());
    return { options: variable.state.options?.map(({ value }) => value), value: variable.state.value };
  },
  interpolate: (id, { text }) => scenes.sceneGraph.interpolate(opened.get(id), text),
  urlKeys: (id) => Object.keys(scenes.sceneUtils.getUrlState(opened.get(id))),
  linkFrom(id, { url, row, noValues }) {
    const frame = createDataFrame({
      fields: Object.entries(row).map(([name, value]) => ({ name, type: FieldType.string, values: [value], config: { noValue: noValues[name] } })),
    });
    for (const field of frame.fields) field.display = getDisplayProcessor({ field, theme: createTheme() });
    return scenes.sceneGraph.interpolate(opened.get(id), url, { __dataContext: { value: { frame, rowIndex: 0 } } });
  },
};

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    const [operation, id, settings] = JSON.parse(line);
    process.stdout.write(`${JSON.stringify((await OPERATIONS[operation](id, settings)) ?? null)}\n`);
  }
})();
