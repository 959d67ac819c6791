// Calls to the API. A failure is thrown as a `Refusal`.

// This file's own address has whatever prefix a proxy adds.
const ROOT = new URL("../../", import.meta.url);

export class Refusal extends Error {
  constructor({ detail, code, errors = [] }) {
    super(code === "key_required" ? "You are signed out. Reload the page to sign in." : detail);
    this.code = code;
    this.errors = errors;
  }
}

const UNREACHABLE = "The server could not be reached.";
const NOT_SENT = "The file could not be sent. It may be too large or have changed since it was chosen, or the server may be down.";

async function refusalIn(body, status) {
  if (body.type.startsWith("application/problem+json")) return new Refusal(JSON.parse(await body.text()));
  return new Refusal({ detail: `The server, or a proxy in front of it, answered with the status ${status}.` });
}

/** The address of a path. An array in `query` repeats its parameter. */
export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) url.searchParams.append(name, value);
  }
  return url;
}

export async function send(method, path, { body, query, headers } = {}) {
  const response = await fetch(address(path, query), {
    method,
    headers: { ...(body && { "content-type": "application/json" }), ...headers },
    body: body && JSON.stringify(body),
  }).catch(() => Promise.reject(new Refusal({ detail: UNREACHABLE })));
  if (!response.ok) throw await refusalIn(await response.blob(), response.status);
  return response;
}

export async function call(method, path, options) {
  return (await send(method, path, options)).json();
}

/** Post a file, and give the finished XMLHttpRequest, since `fetch` cannot tell how much it has sent. */
export function sendFile(path, file, { query, accept = "application/json", progress }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", address(path, query));
    request.responseType = "blob";
    request.setRequestHeader("accept", accept);
    request.setRequestHeader("content-type", "application/octet-stream");
    request.upload.onprogress = ({ loaded, total }) => progress.show(`Sending ${file.name}`, loaded / total);
    request.upload.onload = () => progress.show(`Reading ${file.name}`);
    request.onload = async () =>
      request.status < 300 ? resolve(request) : reject(await refusalIn(request.response, request.status));
    request.onerror = () => reject(new Refusal({ detail: NOT_SENT }));
    request.onabort = () => reject(new Refusal({ code: "cancelled", detail: "Cancelled." }));
    progress.onCancel(() => request.abort());
    progress.show(`Sending ${file.name}`, 0);
    request.send(file);
  });
}
