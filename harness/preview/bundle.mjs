// Bundles page.jsx with Grafana's packages. It runs in the folder where they are installed.
import { readFile } from 'node:fs/promises';
import { build } from 'esbuild';

// Grafana's default import of this package gives the module and not the component.
const namedScrollbars = {
  name: 'named-scrollbars',
  setup(bundler) {
    bundler.onLoad({ filter: /CustomScrollbar\.mjs$/ }, async ({ path }) => ({
      contents: (await readFile(path, 'utf8')).replace('import Scrollbars ', 'import { Scrollbars } '),
    }));
  },
};

await build({
  entryPoints: ['page.jsx'],
  outfile: 'page.js',
  bundle: true,
  jsx: 'automatic',
  loader: { '.ttf': 'empty' },
  external: ['monaco-editor'], // large, and loaded only by a code editor
  define: { global: 'window', 'process.env.NODE_ENV': '"production"' },
  banner: { js: 'window.process = { env: {} };' },
  plugins: [namedScrollbars],
  logLevel: 'error',
});
