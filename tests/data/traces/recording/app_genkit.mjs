// npm install genkit @genkit-ai/compat-oai @opentelemetry/exporter-trace-otlp-proto@0.52
import { openAICompatible } from "@genkit-ai/compat-oai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { genkit, z } from "genkit";
import { enableTelemetry } from "genkit/tracing";
import text from "./scenario.json" with { type: "json" };

const spans = new SimpleSpanProcessor(new OTLPTraceExporter());
await enableTelemetry({ spanProcessors: [spans] });
const ai = genkit({ plugins: [openAICompatible({ name: "local", apiKey: "dummy", baseURL: process.env.OPENAI_BASE_URL })] });
const tool = (name, shape, run) => ai.defineTool({ name, description: name, inputSchema: z.object(shape) }, run);
const tools = [
  tool("get_weather", { city: z.string() }, async () => text.weather),
  // A tool that throws ends the whole run, so this one returns its error.
  tool("book_ferry", { route: z.string(), seats: z.number() }, async () => ({ error: text.failure })),
];
await ai.defineFlow("reply", async (question) => {
  const answer = await ai.generate({ model: "local/ferry-large", system: text.system, prompt: question, tools });
  await ai.generate({ model: "local/ferry-guard", prompt: text.check + answer.text });
  return answer.text;
})(text.question);
await spans.shutdown();
