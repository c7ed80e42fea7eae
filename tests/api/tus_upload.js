// Uploads a file with tus-js-client, and prints the upload's URL.
const fs = require("fs");
const tus = require("tus-js-client");

const [endpoint, dataset, path, way] = process.argv.slice(2);
const common = {
  endpoint,
  chunkSize: 1_000_000,
  headers: { Authorization: `Bearer ${process.env.TOKEN}` },
  metadata: { dataset, filename: "f.csv", filetype: "text/csv" },
  retryDelays: null,
  onError(error) {
    console.error(error.message);
    process.exit(1);
  },
};

function send(options) {
  const upload = new tus.Upload(fs.readFileSync(path), {
    ...common,
    onSuccess: () => console.log(upload.url),
    ...options,
  });
  upload.start();
  return upload;
}

if (way === "resumed") {
  const first = send({
    onChunkComplete: () => first.abort().then(() => send({ uploadUrl: first.url })),
  });
} else {
  send(way === "deferred" ? { uploadLengthDeferred: true } : { overridePatchMethod: true });
}
