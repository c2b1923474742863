// npm install langchain @langchain/openai @langfuse/langchain @langfuse/otel @opentelemetry/sdk-trace-node zod
import { RunnableLambda } from "@langchain/core/runnables";
import { ChatOpenAI } from "@langchain/openai";
import { CallbackHandler } from "@langfuse/langchain";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { createAgent, tool } from "langchain";
import { z } from "zod";
import text from "./scenario.json" with { type: "json" };

const spans = new LangfuseSpanProcessor({ publicKey: "dummy", secretKey: "dummy", baseUrl: process.env.LOOPBACK_URL });
new NodeTracerProvider({ spanProcessors: [spans] }).register();
const chat = (model) => new ChatOpenAI({ model, configuration: { baseURL: process.env.OPENAI_BASE_URL } });
const fail = () => { throw new Error(text.failure); };
const tools = [
  tool(() => text.weather, { name: "get_weather", schema: z.object({ city: z.string() }) }),
  tool(fail, { name: "book_ferry", schema: z.object({ route: z.string(), seats: z.number() }) }),
];
const agent = createAgent({ model: chat("ferry-large"), tools, systemPrompt: text.system });
await RunnableLambda.from(async ({ question }, config) => {
  const { messages } = await agent.invoke({ messages: [{ role: "user", content: question }] }, config);
  const check = await chat("ferry-guard").invoke(text.check + messages.at(-1).content, config);
  return { answer: messages.at(-1).content, check: check.content };
}).invoke({ question: text.question }, { callbacks: [new CallbackHandler()] });
await new Promise((done) => setTimeout(done, 500)); // callbacks run in the background
await spans.shutdown();
