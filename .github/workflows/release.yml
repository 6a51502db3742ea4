# A tag vX.Y.Z makes a draft release with the wheel, the sdist, the chart and the image as files.
# Nothing goes to a registry.
name: Release
on:
  push: {tags: ["v*"]}
permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - name: Build
        run: |
          version="${GITHUB_REF_NAME#v}"
          pip install -c constraints.txt uv
          uv build
          test -f "dist/ttft_exporter-$version.tar.gz" # the tag is the package's version
          helm package deploy/helm --destination dist
          docker build -f deploy/Dockerfile -t "ttft-exporter:$version" .
          docker save "ttft-exporter:$version" | gzip > "dist/ttft-exporter-$version-image-amd64.tar.gz"
          (cd dist && sha256sum -- * > ../SHA256SUMS)
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* SHA256SUMS --draft --verify-tag --generate-notes
