// Upload, train, predict and read an error, through types generated from the OpenAPI document.
import createClient from "openapi-fetch";
import type { paths } from "./betahat.js";

export async function run(baseUrl: string) {
  // /predict can also answer in CSV or Arrow; this client asks only for JSON.
  const client = createClient<paths, "application/json" | "application/problem+json">({ baseUrl });

  const uploaded = await client.POST("/datasets", {
    params: { query: { name: "line" } },
    body: "x,y\n1,3\n2,5\n3,7\n4,9\n5,11\n6,13\n",
    bodySerializer: (table) => table,
    headers: { "Content-Type": "text/csv" },
  });
  if (uploaded.error) throw new Error(uploaded.error.detail);

  const trained = await client.POST("/train", {
    body: { dataset: uploaded.data.id, target: "y", algorithm: "ols" },
  });
  if (trained.error) throw new Error(trained.error.detail);

  const again = await client.POST("/train", { body: { like: trained.data.id, seed: 1 } });
  if (again.error) throw new Error(again.error.detail);

  const predicted = await client.POST("/predict", { body: { model: again.data.id, rows: [{ x: 12 }] } });
  if (predicted.error) throw new Error(predicted.error.detail);

  const refused = await client.POST("/predict", { body: { model: "no-such-model", rows: [{ x: 12 }] } });
  const code: string | undefined = refused.error?.code;

  return { rows: uploaded.data.rows, prediction: predicted.data.predictions[0], code };
}
