import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.micrometer.common.KeyValue;
import io.micrometer.observation.*;
import java.io.File;
import java.util.Map;
import java.util.Objects;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.observation.ChatModelObservationContext;
import org.springframework.ai.chat.prompt.ChatOptions;
import org.springframework.ai.tool.annotation.Tool;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;

@EnableAutoConfiguration
public class App {
  static JsonNode scenario;

  static String text(String key) { return scenario.get(key).asText(); }

  public static class Tools {
    @Tool(name = "get_weather") public String weather(String city) { return text("weather"); }
    @Tool(name = "book_ferry") public String book(String route, int seats) { throw new RuntimeException(text("failure")); }
  }

  /** Spring AI only logs prompts and replies. A filter like this one puts them on the span. */
  @Bean
  ObservationFilter content() {
    return context -> {
      if (context instanceof ChatModelObservationContext chat && chat.getResponse() != null) {
        String reply = Objects.toString(chat.getResponse().getResult().getOutput().getText(), "");
        chat.addHighCardinalityKeyValue(KeyValue.of("gen_ai.prompt", chat.getRequest().getUserMessage().getText()));
        chat.addHighCardinalityKeyValue(KeyValue.of("gen_ai.completion", reply));
      }
      return context;
    };
  }

  public static void main(String[] args) throws Exception {
    scenario = new ObjectMapper().readTree(new File(args[0]));
    String url = System.getenv("LOOPBACK_URL");
    Map<String, Object> settings = Map.of(
        "spring.main.web-application-type", "none",
        "spring.ai.openai.base-url", url,
        "spring.ai.openai.api-key", "dummy",
        "spring.ai.openai.chat.options.model", "ferry-large",
        "spring.ai.tools.observations.include-content", "true",
        "management.tracing.sampling.probability", "1",
        "management.otlp.tracing.endpoint", url + "/v1/traces");
    try (var app = new SpringApplicationBuilder(App.class).properties(settings).run()) {
      ChatClient client = app.getBean(ChatClient.Builder.class).build();
      Observation.createNotStarted("POST /chat", app.getBean(ObservationRegistry.class)).observe(() -> {
        String answer = client.prompt().system(text("system")).user(text("question")).tools(new Tools()).call().content();
        client.prompt(text("check") + answer).options(ChatOptions.builder().model("ferry-guard").build()).call().content();
      });
    }
  }
}
