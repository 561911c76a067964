export * from '../rag/target/setup.js';
