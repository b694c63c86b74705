/* Answers one text as a model server would: the C++ loader, with no Python in the process.
   serve_once OPS_LIBRARY MODEL INPUT_OP OUTPUT_OP OUTPUT_INDEX TEXT */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

static void check(TF_Status *status) {
  if (TF_GetCode(status) != TF_OK) {
    fprintf(stderr, "%s\n", TF_Message(status));
    exit(1);
  }
}

int main(int count, char **arguments) {
  if (count != 7) return 2;
  TF_Status *status = TF_NewStatus();
  TF_LoadLibrary(arguments[1], status);
  check(status);
  TF_Graph *graph = TF_NewGraph();
  const char *tag = "serve";
  TF_Session *session =
      TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, arguments[2], &tag, 1, graph, NULL, status);
  check(status);

  int64_t batch = 1;
  TF_Tensor *text = TF_AllocateTensor(TF_STRING, &batch, 1, sizeof(TF_TString)), *answer;
  TF_StringInit(TF_TensorData(text));
  TF_StringCopy(TF_TensorData(text), arguments[6], strlen(arguments[6]));
  TF_Output input = {TF_GraphOperationByName(graph, arguments[3]), 0};
  TF_Output output = {TF_GraphOperationByName(graph, arguments[4]), atoi(arguments[5])};
  TF_SessionRun(session, NULL, &input, &text, 1, &output, &answer, 1, NULL, 0, NULL, status);
  check(status);
  for (int i = 0; i < TF_TensorElementCount(answer); i++) printf("%.8f\n", ((float *)TF_TensorData(answer))[i]);
  return 0;
}
